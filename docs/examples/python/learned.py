"""Trains two small networks through FDK and the projector, on noisy scans of few views.

The first network denoises the sinogram, so its gradient comes through FDK. The second mends the
image. The loss also asks that the image project to the clean sinogram.
"""

import sys

import torch

import conebeam
import conebeam.torch

SIDE, BATCH, NOISE = 32, 4, 0.5
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

geometry = conebeam.Geometry.circular(24, source_to_isocentre=100, source_to_detector=200)
row = conebeam.Detector(size=(48, 1), spacing=2.0)
project = conebeam.torch.Projector(
    geometry, row, (SIDE, SIDE)
)  # [..., z, x] to [..., view, column]
reconstruct = conebeam.torch.FDK(geometry, row, (SIDE, SIDE))


def network() -> torch.nn.Module:
    layers = (
        torch.nn.Conv2d(1, 8, 3, padding=1),
        torch.nn.ReLU(),
        torch.nn.Conv2d(8, 1, 3, padding=1),
    )
    torch.nn.init.zeros_(layers[-1].weight)
    torch.nn.init.zeros_(layers[-1].bias)
    return torch.nn.Sequential(*layers).to(device)


def scans(count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Images [image, channel, z, x] of three discs, and their sinograms without and with noise."""
    axis = torch.linspace(-1, 1, SIDE, device=device)
    x, z, radius, density = torch.rand(4, count, 3, 1, 1, device=device)
    inside = (axis - x + 0.5) ** 2 + (axis[:, None] - z + 0.5) ** 2 < (0.1 + 0.3 * radius) ** 2
    images = (0.3 * density * inside).sum(1, keepdim=True)
    clean = project(images)
    return images, clean, clean + NOISE * torch.randn_like(clean)


before, after = network(), network()


def model(sinograms: torch.Tensor) -> torch.Tensor:
    images = reconstruct(sinograms + before(sinograms))
    return images + after(images)


optimiser = torch.optim.Adam([*before.parameters(), *after.parameters()], lr=0.01)
error = torch.nn.functional.mse_loss
for _ in range(steps):
    truth, clean, noisy = scans(BATCH)
    estimate = model(noisy)
    loss = error(estimate, truth) + 0.01 * error(project(estimate), clean)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

with torch.no_grad():
    truth, _, noisy = scans(32)
    print(f"FDK: {error(reconstruct(noisy), truth).sqrt():.4f} /mm RMS error")
    print(f"learned: {error(model(noisy), truth).sqrt():.4f} /mm RMS error")
