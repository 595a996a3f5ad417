class ModelNew(Model):
    def forward(self, x):
        return self.once(x)
