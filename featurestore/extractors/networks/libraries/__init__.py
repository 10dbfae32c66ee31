"""The libraries that networks come from. Each module has a `build` that returns a `Built`."""
