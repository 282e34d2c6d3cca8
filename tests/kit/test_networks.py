"""The classifier alone. Nothing here opens a connection or looks up a name."""

from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.kit.networks import is_public, literal

CLOSED = """0.0.0.0 0 127.0.0.1 127.1 2130706433 0x7f000001 0x7F.1 0177.0.0.1 127.0.0.1. 10.1.2.3 172.16.0.1 192.168.1.1
169.254.1.1 100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fc00::1
fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::
2001::1 2001:db8::1"""


@pytest.mark.parametrize("host", CLOSED.split())
def test_it_is_not_public_however_it_is_spelled(host):
    assert not is_public(literal(host))


@pytest.mark.parametrize("host", ["93.184.215.14", "172.32.0.1", "2a00:1450::1", "64:ff9b::93.184.215.14"])
def test_an_ordinary_address_is_public(host):
    assert is_public(literal(host))


@pytest.mark.parametrize("host", ["site.test", "1.2.3.4.test", "cafe", "例子.test"])
def test_a_name_is_no_literal(host):
    assert literal(host) is None


@given(st.integers(0, 2**32 - 1))
def test_an_ipv4_address_is_judged_the_same_in_every_form(number):
    address = IPv4Address(number)
    assert literal(str(number)) == literal(hex(number)) == literal(f"0{number:o}") == address
    for prefix in "::ffff:", "64:ff9b::":
        assert is_public(IPv6Address(f"{prefix}{address}")) == is_public(address)
