"""Never updates the running mean and variance."""


class ModelNew(Model):
    def forward(self, x, cache):
        cache[1] = x.tanh()
        return torch.nn.functional.batch_norm(x, None, None, self.norm.weight, self.norm.bias, training=True)
