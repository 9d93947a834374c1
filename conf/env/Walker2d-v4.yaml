id: Walker2d-v4
