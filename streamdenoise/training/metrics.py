"""PSNR and SSIM between two pictures in 8-bit levels."""

import cv2
import numpy as np

PEAK = 255
# Reported for identical pictures, since JSON has no infinity.
HIGHEST_PSNR = 100
SSIM_WINDOW, SSIM_SIGMA = 11, 1.5


def psnr(result: np.ndarray, clean: np.ndarray) -> float:
    error = np.square(result.astype(np.float64) - clean).mean()
    return float(-10 * np.log10(max(error / PEAK**2, 10 ** (-HIGHEST_PSNR / 10))))


def ssim(result: np.ndarray, clean: np.ndarray) -> float:
    """As Wang, Bovik, Sheikh and Simoncelli (2004) define it, averaged over the channels."""

    def local(values: np.ndarray) -> np.ndarray:
        edge = min(SSIM_WINDOW // 2, (min(values.shape[:2]) - 1) // 2)
        blurred = cv2.GaussianBlur(values, (SSIM_WINDOW, SSIM_WINDOW), SSIM_SIGMA)
        return blurred[edge : len(values) - edge, edge : values.shape[1] - edge]

    x, y = result.astype(np.float64), clean.astype(np.float64)
    mean_x, mean_y = local(x), local(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = local(x * y) - product, local(x * x + y * y) - squares
    c1, c2 = (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2
    return float(
        np.mean((2 * product + c1) * (2 * covariance + c2) / (squares + c1) / (variances + c2))
    )
