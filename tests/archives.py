"""Simulated maps, masks and beams with the names and headers of the missions' archives.

python tests/archives.py FOLDER [PLANCK_NSIDE WMAP_NSIDE]
"""

import sys
from pathlib import Path

import healpy as hp
import numpy as np
from astropy.io import fits
from skies import cmb, draw_sky

from cobaya_smica.simulation.instruments import INSTRUMENTS


def table(path, columns, units, name="Archive Map Table", **cards):
    made = [
        fits.Column(key, "B" if values.dtype == bool else "E", unit, array=values)
        for (key, values), unit in zip(columns.items(), units, strict=True)
    ]
    hdu = fits.BinTableHDU.from_columns(made, name=name)
    nside = hp.get_nside(next(iter(columns.values())))
    hdu.header.update(PIXTYPE="HEALPIX", ORDERING="NESTED", NSIDE=nside, **cards)
    hdu.writeto(path)


def latitudes(nside):
    return np.abs(hp.pix2ang(nside, np.arange(12 * nside**2), nest=True, lonlat=True)[1])


def holes(nside, seed, count=150):
    kept = np.ones(12 * nside**2, dtype=bool)
    for vector in np.random.default_rng(seed).standard_normal((count, 3)):
        kept[hp.query_disc(nside, vector, np.radians(0.25), nest=True, inclusive=True)] = False
    return kept


def planck(folder, nside):
    detectors, beams = INSTRUMENTS["planck"], [fits.PrimaryHDU()]
    cards = {"COORDSYS": "GALACTIC", "BAD_DATA": -1.6375e30, "POLCCONV": "COSMO"}
    for detector, splits in zip(detectors, draw_sky("set3", detectors, nside), strict=True):
        unit, scale = ("MJy/sr", 58.04e-6) if detector.name == "545" else ("K_CMB", 1e-6)
        for half, maps in enumerate(splits, 1):
            values = hp.reorder(maps[0], r2n=True) * scale
            values[1000 * half : 1000 * half + 3] = hp.UNSEEN
            name = f"HFI_SkyMap_{detector.name}_2048_R2.02_halfmission-{half}.fits"
            table(
                folder / name,
                {"I_STOKES": values, "HITS": values * 0 + 1},
                [unit, ""],
                "FREQ-MAP",
                **cards,
            )
        beam = hp.gauss_beam(np.radians(detector.fwhm / 60), 4000)
        column = fits.Column("NOMINAL", "4001E", array=beam[None])
        beams.append(
            fits.BinTableHDU.from_columns([column], name=f"BEAMWF_{detector.name}X{detector.name}")
        )
    fits.HDUList(beams).writeto(folder / "HFI_RIMO_Beams-100pc_R2.00.fits")
    # A real mask's edge is ragged, so that smoothing can move it far.
    b = latitudes(nside) + 6 * np.sin(
        24 * hp.pix2ang(nside, np.arange(12 * nside**2), nest=True)[1]
    )
    galaxy = {f"GAL0{share}": b > np.degrees(np.arcsin(1 - share / 100)) for share in (40, 60, 70)}
    table(folder / "HFI_Mask_GalPlane-apo0_2048_R2.00.fits", galaxy, [""] * 3, "GAL-MASK", **cards)
    sources = {f"F{d.name}": holes(nside, int(d.name)) for d in detectors}
    table(folder / "HFI_Mask_PointSrc_2048_R2.00.fits", sources, [""] * 5, "SRC-MASK", **cards)


def wmap(folder, nside):
    detectors, units = INSTRUMENTS["wmap"], ["mK,thermodynamic", "counts"]
    for detector, (maps,) in zip(
        detectors, draw_sky("wmap", detectors, nside, splits=1), strict=True
    ):
        name, values = detector.name.lower(), hp.reorder(maps[0], r2n=True) / 1000
        table(
            folder / f"wmap_{name}_cleanimap_yr1_v1.fits",
            {"TEMPERATURE": values, "N_OBS": values * 0 + 400},
            units,
            SKYCOORD="Galactic",
        )
        beam = hp.gauss_beam(np.radians(detector.fwhm / 60), 900)
        np.savetxt(
            folder / f"map_{name}_ampl_bl_yr1_v1.txt",
            np.c_[:901, beam],
            fmt=("%5d", "%.8f"),
            header="Column 1 = multipole moment l\nColumn 2 = amplitude beam transfer function",
        )
    kept = ((latitudes(nside) > 8) & holes(nside, 0)).astype(float)
    table(folder / "map_kp2_mask_yr1_v1.fits", {"TEMPERATURE": 0 * kept, "N_OBS": kept}, units)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    sizes = list(map(int, sys.argv[2:])) or [1024, 512]
    planck(Path(sys.argv[1]), sizes[0])
    wmap(Path(sys.argv[1]), sizes[1])
    np.savetxt(Path(sys.argv[1], "input.txt"), cmb())
