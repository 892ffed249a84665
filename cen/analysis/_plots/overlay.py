"""An image with its patches' evidence laid over it."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageOps

from cen import _backend
from cen.analysis._plots import drawing
from cen.analysis._plots.series import draw_series
from cen.explanations._evidence_parts import EvidenceParts
from cen.explanations._explanation import Explanation
from cen.explanations._view import RowView
from cen.inputs._geometry import Crop
from cen.inputs._image_reader import upright
from cen.inputs._partitions import patch_grid


def plot_overlay(
    explanation: Explanation,
    image: Any = None,
    *,
    output: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws each patch's evidence over the image: red for the output, blue against it.

    The image's own colours are muted, so that they do not pass for evidence. For a softmax,
    evidence is measured from its mean over the classes.

    Args:
        explanation: One row, from `ContextualPooling` over a grid of patches, or over a
            vision transformer's flat list, whose class token is not drawn. Or one row of `within`.
        image: (height, width) or (height, width, 1, 3 or 4), of any size and range of values.
            An explanation from `within` holds its own photo or series.
        output: A name or position. By default, the predicted class.
        ax: Where to draw. By default, a new figure.
    """
    parts = drawing.one_row(explanation)
    if isinstance(parts, EvidenceParts) and parts.cells is not None:
        if parts.cells[0] is None:
            raise ValueError("This row's photo or series is missing, so there is nothing to draw.")
        if parts.channels:
            return draw_series(parts, RowView(parts, output), parts.cells[0], ax)
        image = upright(parts.cells[0] if image is None else image)
    image = ImageOps.exif_transpose(image) if isinstance(image, Image.Image) else image
    pixels = np.atleast_3d(_backend.to_host(image)).astype(float)
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not np.isfinite(pixels).all():
        raise ValueError(
            "`image` must be one image of finite numbers, (height, width) or with 1, 3 or 4 "
            f"channels last. Received shape {pixels.shape}"
        )
    grid = patch_grid(parts.place_shape, *pixels.shape[:2])
    if grid is None or parts.token_ids is not None:
        raise ValueError(
            "This plot needs an explanation of ContextualPooling over a grid of patches, or over a "
            "flat list that fits just one grid: reshape any other to (rows, height, width, d) "
            "before the layer. For attributes that are pixels, use `plot_weight_image`."
        )
    pixels = (pixels[..., :3] - pixels[..., :3].min()) / (np.ptp(pixels[..., :3]) or 1)
    muted = 0.25 * pixels + 0.75 * pixels.mean(axis=2, keepdims=True) * np.ones(3)
    view = RowView(parts, output)
    evidence = parts.family.centre(parts.summands()[0]) @ view.signs
    evidence = evidence[-grid[0] * grid[1] :].reshape(grid)

    # Weak evidence is transparent, in the colour bar as on the image.
    levels = np.linspace(0, 1, 255)
    colours = matplotlib.colormaps[drawing.DIVERGING](np.where(levels > 0.5, 0.92, 0.08))
    colours[:, 3] = 0.75 * np.abs(2 * levels - 1)
    ax, extent = drawing.axes(ax, 5.4, 4.4), (0, pixels.shape[1], pixels.shape[0], 0)
    ax.imshow(0.3 + 0.7 * muted.clip(0, 1), extent=extent)
    legend = drawing.with_units(f"Evidence for {view.output}", view.units)
    legend += ",\nfrom the classes' mean" * parts.family.is_relative
    crop = parts.crop if isinstance(parts, EvidenceParts) else None
    frame = parts.extras()["frame"]() if crop is None else Crop(*crop).frame(*pixels.shape[:2])
    top, bottom, left, right = frame * np.repeat(pixels.shape[:2], 2)
    shades = matplotlib.colors.ListedColormap(colours)
    drawing.heat_map(ax, evidence, legend, extent=(left, right, bottom, top), cmap=shades)
    ax.axis(extent)
    return drawing.label(ax, view.headline, "Pixel column", "Pixel row", parts)
