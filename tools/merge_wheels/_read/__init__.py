"""The first stage: opening the inputs, verifying them, and finding the major of each."""
