"""Running chains on cores and on meshes, with arrays that grow."""
