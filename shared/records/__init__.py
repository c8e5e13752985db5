"""The frozen records that pass between the layers and lie in the store."""
