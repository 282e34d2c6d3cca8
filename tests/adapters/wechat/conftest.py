from tests.support.wechat import wechat

__all__ = ["wechat"]
