"""Prediction with a proxy: a cheap, complete similarity of the same objects, or features that give one."""
