"""HEALPix maps: reading, masks, mask-corrected spectra and component maps."""
