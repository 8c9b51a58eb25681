"""The records of a zip file, as in PKWARE's APPNOTE.

`zipfile` cannot copy a member without compressing it again, which is nine tenths of the time
that unpacking and packing takes. So the merger reads and writes these records itself.
"""

from struct import Struct

STORED, DEFLATED = 0, 8
ENCRYPTED_FLAG, UTF8_FLAG = 0x1, 0x800
ZIP64_EXTRA = 1
# A field with all its bits set says that the real value is in a Zip64 record.
SEE_ZIP64, SEE_ZIP64_COUNT = 0xFFFF_FFFF, 0xFFFF

# signature, version needed, flags, method, time, date, CRC, packed size, size, name and extra sizes
LOCAL = Struct("<4s5H3L2H")
LOCAL_SIGNATURE = b"PK\3\4"

# signature, version made by, the fields of LOCAL, comment size, disk, attributes (2), offset
CENTRAL = Struct("<4s6H3L5H2L")
CENTRAL_SIGNATURE = b"PK\1\2"

# signature, disks (2), member counts (2), directory size and offset, comment size
END = Struct("<4s4H2LH")
END_SIGNATURE = b"PK\5\6"

# signature, record size, versions (2), disks (2), member counts (2), directory size and offset
END64 = Struct("<4sQ2H2L4Q")
END64_SIGNATURE = b"PK\6\6"

# signature, disk, offset of END64, disk count
LOCATOR = Struct("<4sLQL")
LOCATOR_SIGNATURE = b"PK\6\7"
