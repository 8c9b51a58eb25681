from pathlib import Path

MAJOR = int(Path(__file__).with_name("major.txt").read_text())
