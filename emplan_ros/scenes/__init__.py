"""From a road map and its traffic, whatever their source, to what the scorer and the BEV head need."""
