"""Reading users' tables as they were written: no cell is retyped, and no row lost or merged."""
