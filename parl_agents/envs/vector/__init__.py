"""The VecEnv interface, its one step loop, and an adapter for each kind of simulator."""
