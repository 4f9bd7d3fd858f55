"""Labelled frames in the BOP layout: reading, writing, generating and labelling."""
