from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from torch.nn.functional import avg_pool2d

from imaging.networks.device import parallel_map
from imaging.networks.kernels import ThroughOneDnn
from imaging.transforms.geometry import box_mean, crop_resize, paste


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize(
    "name", ["test_vit", "test_convnext", "test_efficientnet", "swin_tiny_patch4_window7_224"]
)
def test_the_quick_products_give_what_torch_gives(name):
    torch.manual_seed(0)
    size = {"img_size": 224} if "vit" in name else {}
    network, images = timm.create_model(name, **size).eval(), torch.randn(2, 3, 224, 224)
    with torch.no_grad():
        for key, weight in network.named_parameters():
            if "gamma" in key:  # starts near zero, which would hide its branch
                weight.fill_(1)
        expected = network(images)
        with ThroughOneDnn(network):
            for count in (2, 1):  # the second time, with weights that are packed
                torch.testing.assert_close(network(images[:count]), expected[:count], atol=1e-5, rtol=1e-4)


def test_box_mean_is_average_pooling():
    maps = torch.randn(2, 3, 20, 31)
    torch.testing.assert_close(box_mean(maps, 9), avg_pool2d(maps, 9, 1, 4, count_include_pad=False))


@pytest.mark.parametrize(("channels", "size"), [(1, 32), (3, 8), (1, 100)])
def test_one_image_is_cut_and_pasted_as_in_a_batch(channels, size):
    torch.manual_seed(0)
    image = 255 * torch.rand(1, channels, 60, 90)
    images = image.expand(2, -1, -1, -1)
    for window in torch.rand(100, 1, 4) * torch.tensor([220, 160, 600, 100]) + torch.tensor(
        [-110, -80, 8, 8]
    ):
        together = crop_resize(images, window.expand(2, -1), size)
        torch.testing.assert_close(crop_resize(image, window, size), together[:1], atol=0.01, rtol=0)
        back = paste(together, window.expand(2, -1), images, -1)
        torch.testing.assert_close(paste(together[:1], window, image, -1), back[:1], atol=0.01, rtol=0)


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_side_by_side_keeps_the_order_and_gives_the_threads_back(count, four_threads):
    threads = torch.get_num_threads()
    assert list(parallel_map(lambda number: -number, range(count))) == [-number for number in range(count)]
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda number: 1 / number, range(count, -1, -1)))
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
