# These drive the real programs, with NumPy as the independent reader and writer of tensors.
stoker_pytest(tools)
