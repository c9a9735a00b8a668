import torch

import autotune


def search(config, inputs):
    # Stands for loading your model and your validation set. Query i should find document i.
    torch.manual_seed(0)
    documents = torch.nn.functional.normalize(torch.randn(4000, 512) * 0.99 ** torch.arange(512))
    queries = documents[:500] + 0.18 * torch.randn(500, 512)
    answers = torch.arange(500)

    dtype = getattr(torch, config["precision"])
    documents = documents[:, : config["dimensions"]].to(dtype).contiguous()
    queries = queries[:, : config["dimensions"]].to(dtype).contiguous()

    def find():
        return torch.cat([(part @ documents.T).argmax(dim=1) for part in queries.split(config["batch"])])

    def score(found):
        return {"accuracy": (found == answers).float().mean().item()}

    return autotune.Call(find, metrics=score)
