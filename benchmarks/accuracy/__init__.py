"""Accuracy and calibration on any folder of labelled data sets. Run: make accuracy DATA=..."""
