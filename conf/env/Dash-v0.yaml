id: Dash-v0
