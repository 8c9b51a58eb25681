"""What both reading and writing must know: names, the stamp, the manifest and zips."""
