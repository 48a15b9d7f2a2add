"""The parts of `nloskit.workflows.train`."""
