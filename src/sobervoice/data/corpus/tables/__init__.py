"""Read table files of each supported format into a `Sheet`."""
