"""Predicting a label of each trial from its shares of phases, states and topics."""
