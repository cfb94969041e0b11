"""An array module with nothing but the protocol, over array-api-strict, in which no two arrays share a write."""

import array_api_strict

from arrayort.eps import ArrayApiModule, ArrayProvider, EpFactory, OrtEpDevice, OrtMemoryInfo


class StrictModule(ArrayApiModule):
    writes_in_place = False

    def updated(self, native, slices, values):
        return super().updated(self.library.asarray(native, copy=True), slices, values)


class Strict(EpFactory):
    name = "Strict"

    def get_supported_devices(self, hardware_devices):
        return [OrtEpDevice(hardware_devices[0], OrtMemoryInfo("Strict"))]

    def create_provider(self, devices, options):
        return ArrayProvider(StrictModule(array_api_strict, missing_dtypes=options.get("missing", "").split()))


def create_ep_factories(registration_name):
    return [Strict()]
