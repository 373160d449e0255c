"""Live feeds: reconnecting, shedding work, recording and restreaming."""
