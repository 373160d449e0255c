"""Reading and writing video. No other package imports PyAV."""
