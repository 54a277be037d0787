"""Simulates a scan of a sphere, reconstructs it, and prints the density at its centre."""

import conebeam

geometry = conebeam.Geometry.circular(180, source_to_isocentre=200, source_to_detector=400)
detector = conebeam.Detector(size=(128, 128), spacing=1.0)
grid = conebeam.Grid(size=(64, 64, 64), spacing=1.0)

sphere = conebeam.Phantom([conebeam.Ellipsoid(centre=(0, 0, 0), semi_axes=20, density=0.02)])
projections = sphere.project(geometry, detector)  # [view, row, column]

# One scan.
volume = conebeam.fdk(projections, geometry, grid, detector=detector, window="hann")  # [z, y, x]
print(f"centre: {volume[32, 32, 32]:.4f} /mm")

# Many scans: the filter plans and allocates once.
with conebeam.FDK(geometry, detector, grid) as fdk:
    for scale in (2, 3):
        fdk.update(scale * projections, out=volume)
        print(f"centre: {volume[32, 32, 32]:.3f} /mm on the {fdk.report.backprojection} back end")
