from frozen_plain import GREETING
