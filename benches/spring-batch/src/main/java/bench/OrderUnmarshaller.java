package bench;

import java.math.BigDecimal;
import javax.xml.stream.XMLEventReader;
import javax.xml.stream.XMLStreamException;
import javax.xml.transform.Source;
import org.springframework.oxm.Unmarshaller;
import org.springframework.oxm.UnmarshallingFailureException;
import org.springframework.util.xml.StaxUtils;

/** Makes an order of an {@code order} element, by position and by plain code, because JAXB and XStream are slower. */
final class OrderUnmarshaller implements Unmarshaller {
  @Override
  public boolean supports(Class<?> type) {
    return type == Order.class;
  }

  @Override
  public Object unmarshal(Source source) {
    XMLEventReader events = StaxUtils.getXMLEventReader(source);
    try {
      while (!events.nextEvent().isStartElement()) {}
      return new Order(
          next(events), next(events), next(events), next(events), next(events),
          Integer.parseInt(next(events)), new BigDecimal(next(events)), next(events), null);
    } catch (XMLStreamException error) {
      throw new UnmarshallingFailureException("an order can't be read", error);
    }
  }

  /** The text of the next child. */
  private static String next(XMLEventReader events) throws XMLStreamException {
    while (!events.nextEvent().isStartElement()) {}
    return events.getElementText();
  }
}
