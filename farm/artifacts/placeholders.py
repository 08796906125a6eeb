"""Empty extensions, which projects such as TensorFlow Addons add only to get a platform-specific wheel."""

import io

# An empty library is mostly padding, of up to a few 64 KiB pages.
LARGEST = 512 << 10
_LINKERS_SYMBOLS = {"", "_init", "_fini", "_edata", "_end", "__end__", "__bss_start"}
_LINKERS_SYMBOLS |= {"__bss_start__", "__bss_end__", "_bss_end__"}


def is_placeholder(library: bytes) -> bool:
    """Whether it neither offers nor needs a symbol. A module with a hidden entry point still needs some."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        table = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
        return isinstance(table, SymbolTableSection) and all(
            symbol.name in _LINKERS_SYMBOLS
            # The start-up objects refer weakly to hooks such as __gmon_start__.
            or (symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_WEAK")
            for symbol in table.iter_symbols()
        )
    except ELFError:
        return False
