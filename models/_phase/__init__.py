"""The phase model of Zheng et al. (2020), in blocks: phases, states, emissions and topics."""
