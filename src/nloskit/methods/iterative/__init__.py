"""Methods that fit a volume to the counts, under priors."""
