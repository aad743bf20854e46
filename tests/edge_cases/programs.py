"""Steps of whole programs, where a small rounding difference would grow into a visible one."""

from tests.edge_cases.registry import kind

_IMAGES = "x = T.from_numpy(np.random.default_rng(1).integers(0, 256, (2, 3, 16, 16), np.uint8))"

kind(
    "images",
    f"""
{_IMAGES}; (T.nn.functional.avg_pool2d(x / 255, 2) * 255).floor().to(T.uint8)
{_IMAGES}; (T.nn.functional.avg_pool2d(x / 255, 3, padding=1) * 255).floor().to(T.uint8)
{_IMAGES}; T.nn.functional.pad(x.flip(-1), (2, 2, 2, 2))[:, :, 1:17, 3:19].roll(1, dims=0) + 200
{_IMAGES}; x[..., 4:8, 4:8] = 0; (x / 255).std(dim=(0, 2, 3)), x.sum(dim=(0, 2, 3))
""",
)
