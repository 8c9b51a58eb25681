"""`tool.py header|digest INPUT OUTPUT` makes one file of another."""

import hashlib
import sys
from pathlib import Path

kind, data, output = sys.argv[1], Path(sys.argv[2]).read_bytes(), Path(sys.argv[3])
if kind == "header":
    output.write_bytes(b"#define GENERATED " + data)
else:
    output.write_text(hashlib.sha256(data).hexdigest())
