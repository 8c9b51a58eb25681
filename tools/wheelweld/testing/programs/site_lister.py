"""Print the folders that hold this interpreter's packages."""

import json
import site

if __name__ == "__main__":
    print(json.dumps(site.getsitepackages()))
