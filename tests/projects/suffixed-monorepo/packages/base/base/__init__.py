import logger

logger.load_library()
