import subprocess

version = subprocess.getoutput("git describe --tags 2>/dev/null") or "0"
