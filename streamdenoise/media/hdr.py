"""HDR metadata, from a frame's side data to the parameters that x264 and x265 take."""

import struct

CHROMATICITY_UNITS, LUMINANCE_UNITS = 50_000, 10_000


def hdr_parameters(side_data: dict[str, bytes]) -> dict[str, str]:
    """`display` and `light`, each only if the frame has it."""
    found = {}
    if display := side_data.get("MASTERING_DISPLAY_METADATA"):
        # FFmpeg's struct: ratios for red, green, blue, white, least and most light; two flags.
        *ratios, has_primaries, has_luminance = struct.unpack_from("22i", display)
        if has_primaries and has_luminance:
            values = [
                top / (bottom or 1) for top, bottom in zip(ratios[::2], ratios[1::2], strict=True)
            ]
            red, green, blue, white = (
                f"({round(x * CHROMATICITY_UNITS)},{round(y * CHROMATICITY_UNITS)})"
                for x, y in zip(values[:8:2], values[1:8:2], strict=True)
            )
            least, most = (round(value * LUMINANCE_UNITS) for value in values[8:])
            found["display"] = f"G{green}B{blue}R{red}WP{white}L({most},{least})"
    if light := side_data.get("CONTENT_LIGHT_LEVEL"):
        found["light"] = "{},{}".format(*struct.unpack_from("2I", light))
    return found
