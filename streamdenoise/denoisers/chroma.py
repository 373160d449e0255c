"""Between a frame's own chroma resolution and a coarser one. Tensors are (1, 2, height, width)."""

from torch import Tensor

from streamdenoise.temporal.resampling import local_mean, pooled, resized

NOISE_WINDOW, DETAIL_WINDOW = 7, 3
FAINTEST_DETAIL = 1e-6
# Power measured over so few samples often exceeds that of the noise by chance.
NOISE_MARGIN = 2


def coarsened(chroma: Tensor, step: tuple[int, int]) -> Tensor:
    return chroma if step == (1, 1) else pooled(chroma, step)


def refined(chroma: Tensor, step: tuple[int, int], shape: tuple[int, ...], mode: str) -> Tensor:
    if step == (1, 1):
        return chroma
    finer = resized(chroma, chroma.shape[2] * step[0], chroma.shape[3] * step[1], mode)
    return finer[..., : shape[-2], : shape[-1]]


def with_fine_detail(
    full: Tensor, coarse: Tensor, cleaned: Tensor, step: tuple[int, int]
) -> Tensor:
    """`full` denoised, given its `coarse` view and that view `cleaned`.

    The detail that the view lacks is kept where it stands above the noise, whose strength is known
    from what the cleaning removed nearby. Where nothing was removed, all of it is kept.
    """
    detail = full - refined(coarse, step, full.shape, "bilinear")
    # White noise has this much more power in the detail than in the view.
    noise = local_mean((coarse - cleaned).square_(), NOISE_WINDOW)
    noise *= (step[0] * step[1] - 1) * NOISE_MARGIN
    power = local_mean(coarsened(detail.square(), step), DETAIL_WINDOW).add_(FAINTEST_DETAIL)
    kept = refined(noise.div_(power).neg_().add_(1).clamp_(min=0), step, full.shape, "nearest")
    return refined(cleaned, step, full.shape, "bilinear").addcmul_(detail, kept)
