"""`gramsmith demo`."""
