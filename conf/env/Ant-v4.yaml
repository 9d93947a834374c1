id: Ant-v4
