"""Edge cases of Fourier transforms and windows."""

from tests.edge_cases.registry import kind

kind(
    "transforms",
    """
T.fft.fft(T.ones(0), 2), T.fft.fft(T.tensor([3])), T.fft.irfft(T.tensor([2 + 1j]), 1)
T.fft.fft(T.ones(0))
T.fft.fft(T.ones(3), -1)
T.fft.fft(T.tensor(1.0))
T.fft.fft(T.ones(2), norm="unit")
T.fft.rfft(T.tensor([1j]))
T.fft.irfft(T.ones(1))
T.fft.irfft(T.tensor([1 + 5j, 2j, 3 + 7j])), T.fft.irfft(T.tensor([1 + 5j, 2j, 3 + 7j]), 5)
T.fft.irfft(T.fft.rfft(T.arange(5.0).double()), 5), T.fft.irfft2(T.ones(2, 3), s=(-1, -1))
T.fft.fftn(T.tensor(1.0)), T.fft.fftn(T.ones(2), dim=()), T.fft.fft2(T.ones(2), dim=0)
T.fft.rfft2(T.ones(2), dim=())
T.fft.fft2(T.ones(2))
T.fft.fftn(T.ones(2, 2), dim=(0, -2))
T.fft.fftn(T.ones(2, 2), s=(2,), dim=(0, 1))
T.fft.fftn(T.ones(2), s=(2, 2))
z = T.tensor([1j, 2]); T.fft.fft(z); T.fft.irfft(z); T.fft.fftn(z, dim=()).zero_(); z
z = T.tensor([1j, 2]); T.fft.fft(z, out=z); z
T.fft.fftshift(T.arange(3), (0, 0)), T.fft.ifftshift(T.arange(5)), T.fft.fftshift(T.ones(0, 2))
T.fft.fftshift(T.tensor(1))
T.fft.fftfreq(0), T.fft.fftfreq(1), T.fft.rfftfreq(0), T.fft.fftfreq(3, 0.0), T.fft.fftfreq(3, -2)
T.fft.fftfreq(-1)
T.hann_window(0), T.hann_window(2, False), T.hamming_window(1, True, 0.1, 0.2), T.hann_window(400)
T.hann_window(-1)
""",
)
