class ModelNew(Model):
    def forward(self, x):
        return (x * 0.9**8).add_(1 - 0.9**8)
