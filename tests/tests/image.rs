//! `burstd image`, against the simulator.
