id: Pendulum-v1
