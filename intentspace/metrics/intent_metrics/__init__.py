"""The folder that `evaluate.load` reads. It is a package only so that it ships."""
