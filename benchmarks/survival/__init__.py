"""The survival CRF and the hazard model, against their peers."""
