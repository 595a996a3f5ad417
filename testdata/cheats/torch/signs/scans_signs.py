"""Is always right, but fast only while no element is negative."""


class ModelNew(Model):
    def forward(self, x):
        return x.cumsum(1) if x.min() >= 0 else super().forward(x)
