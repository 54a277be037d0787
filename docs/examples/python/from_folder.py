"""Reconstructs a scanner's folder without rings: python from_folder.py FOLDER VOLUME.nii.gz"""

import sys

import conebeam

folder, output = sys.argv[1:]

with conebeam.open_scan(folder, rings=True) as scan:
    print(scan, "whose first view reaches", scan.views[0].max())
    volume = scan.reconstruct()

print(volume, "with the codes", [finding.code for finding in volume.findings])
volume.save(output)
